import * as controls from "controls";
import * as figures from "figures";
import * as print from "print";
import * as tables from "tables";

// The controls come first, so that the panel is open before its figures are drawn.
for (const part of [controls, tables, figures, print]) part.start();

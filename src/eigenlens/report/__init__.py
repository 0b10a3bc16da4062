"""Results in a form that can be rendered, and their renderers."""

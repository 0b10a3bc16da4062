"""The page that ``analyze`` writes."""

"""AutoAdapt, its parts, and BoundSearch. To follow AutoAdapt's method, start at `AutoAdapt._adapt`."""

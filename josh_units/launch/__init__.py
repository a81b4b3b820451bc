"""Every start that is not a timer's: by hand, by a trigger, and after a boot."""

"""From a demonstration's goals to a verified trajectory."""

"""Made-up demonstrations: shapes, scripted motions, manipulators and looks."""

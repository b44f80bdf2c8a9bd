# The object named `top` rests on or in the one named `bottom`.

string top
string bottom

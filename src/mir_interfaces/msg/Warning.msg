# Something that was inferred or omitted.

string code
string message

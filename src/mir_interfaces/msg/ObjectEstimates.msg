# The objects' centres from one stereo pair. The stamp is the left frame's.

std_msgs/Header header
string[] names
# NaN for an object that neither camera sees.
geometry_msgs/Point[] positions
# The expected error in the images. Infinite unless both cameras see the object.
float32[] std_px

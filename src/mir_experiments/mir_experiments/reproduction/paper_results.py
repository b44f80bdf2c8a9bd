"""Figures from Zhou, Aytar and Bousmalis, Manipulator-Independent Representations for Visual Imitation."""

MANIPULATORS = ("invisible", "jaco", "robot", "stick", "hand")

RATES = {
    "tdc": ((67, 38, 10, 21, 31), (0, 2, 0, 6, 0)),
    "gcp": ((100, 50, 39, 13, 10), (0, 0, 0, 0, 0)),
    "tcn": ((79, 85, 27, 12, 0), (0, 0, 0, 0, 0)),
    "cmc": ((80, 100, 80, 26, 0), (20, 66, 0, 0, 0)),
    "tscn": ((100, 100, 100, 20, 40), (0, 67, 0, 0, 7)),
    "cd-gcp": ((86, 44, 50, 20, 0), (0, 8, 0, 0, 0)),
    "cd-gcp-tcn": ((90, 100, 89, 22, 20), (20, 38, 8, 0, 8)),
    "mir-paper": ((100, 100, 100, 44, 50), (38, 81, 29, 17, 11)),
}
"""Tables I and II: the percentages that lift, and that stack, for each of `MANIPULATORS`."""

SPEARMAN = {"mir-paper": (0.637, 0.632)}
"""Figure 3: in the same domain, and across."""

DIFFERENCES = (
    "The paper's robot, stick and hand are real footage, and ours are rendered. Its agent is MPO, trained "
    "for each demonstration. The encoder mir has position labels, and has seen rendered hands and sticks; "
    "the other encoders have neither."
)

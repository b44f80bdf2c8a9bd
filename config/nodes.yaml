# The nodes' parameters, at their defaults. Launch arguments override them.
# To change some, put those in a file of this form and pass it with params:=FILE.

/**/recorder:
  ros__parameters:
    countdown: 3.0  # Seconds from the signal to the take.
    wait: 10.0  # Seconds that a take with a duration waits for the cameras.

/**/replay:
  ros__parameters:
    rate: 1.0
    loop: false

/**/sim_cell:
  ros__parameters:
    seed: 0  # Of its looks, friction and calibration error.

/**/sim_demonstrator:
  ros__parameters:
    behaviour: stack  # Or unstack, putback, roundtrip, tower, push, beside, detour.
    seed: 0

/**/sim_bridge:
  ros__parameters:
    tracker: ""  # sampling, or embedding for an encoder without positions.

/**/executor:
  ros__parameters:
    replans: 3  # Before a trial is given up.
    patience: 300.0  # Seconds that a question to the operator stays open.

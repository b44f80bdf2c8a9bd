"""Plan a trajectory from a demonstration: python examples/plan_trajectory.py BAG OUTPUT_DIRECTORY"""

import sys

import mir

bag, output_directory = sys.argv[1:]
try:
    plan = mir.plan_imitation(mir.track_objects(mir.load_demonstration(bag)))
    plan.save(output_directory)
except mir.MirError as error:
    sys.exit(str(error))

for warning in plan.warnings:
    print(f"{warning.code}: {warning.message}")
print(f"{len(plan.trajectory)} set-points over {plan.trajectory.time_s[-1]:.1f} s")
for top, bottom in plan.result["stacks"]:
    print(f"{top} ends on {bottom}")

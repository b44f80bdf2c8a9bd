# One to eight objects, of any name. Each is a box (edge lengths in metres), a cylinder (diameter and height)
# or a mesh, with a mass in kilograms. Names other than red, green and blue need a colour or a textured mesh:
#   can: {cylinder: [0.05, 0.09], colour: [235, 200, 40], mass: 0.1}
#   bowl: {mesh: bowl.obj}
# See docs/objects.md.
red: {box: [0.05, 0.05, 0.05], mass: 0.2}
green: {box: [0.05, 0.05, 0.05], mass: 0.2}
blue: {box: [0.05, 0.05, 0.05], mass: 0.2}

red: {box: [0.05, 0.05, 0.05], mass: 0.2}
green: {mesh: green.stl, unit: mm, mass: 0.15}
blue: {box: [0.05, 0.05, 0.05]}

format: 1
red: {hue_deg: 10.0, reach_deg: 18.0, saturation: 0.48}
green: {hue_deg: 133.5, reach_deg: 18.0, saturation: 0.68}
blue: {hue_deg: 238.39999389648438, reach_deg: 18.0, saturation: 0.52}

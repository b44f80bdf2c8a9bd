# An upright box in `base`.

float64[3] position_m
float64[3] size_m
float64 yaw_rad

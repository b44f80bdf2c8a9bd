<!-- A Robotiq 2F-85. Its frame is the pinch point's: the fingers close along x, and z points to the wrist. -->
<mujocoinclude>
  <body name="gripper" childclass="robot" gravcomp="1">
    <site name="pinch" group="5"/>
    <geom type="cylinder" fromto="0 0 0.075 0 0 0.2012" size="0.0375" mass="1.4"/>
    <geom type="box" size="0.03 0.03 0.012" pos="0 0 0.071" mass="0.1"/>
    <body name="right_knuckle" pos="0.0132 0 0.088" gravcomp="1">
      <joint name="right_knuckle" axis="0 1 0" range="-0.01 0.8" armature="0.05" damping="1"/>
      <geom type="box" size="0.006 0.0195 0.029" pos="0.0185 0 -0.022" euler="0 -0.7 0" mass="0.03"/>
      <geom type="box" size="0.02 0.012 0.008" pos="0.036 0 0.005" contype="0" rgba="0.46 0.46 0.46 1" mass="0.01"/>
      <body name="right_finger" pos="0.037 0 -0.044" gravcomp="1">
        <joint name="right_finger" axis="0 -1 0" armature="0.05"/>
        <geom type="box" size="0.009 0.0135 0.025" pos="0.015 0 0.025" mass="0.015"/>
        <geom type="box" size="0.014 0.0135 0.011" pos="0.009 0 0.001" mass="0.015"/>
        <geom class="pad" size="0.0065 0.009 0.015" pos="0.005 0 -0.0235" mass="0.01"/>
        <geom class="pad" size="0.0032 0.011 0.019" pos="-0.0041 0 -0.0256" mass="0.02"/>
      </body>
    </body>
    <body name="left_knuckle" pos="-0.0132 0 0.088" quat="0 0 0 1" gravcomp="1">
      <joint name="left_knuckle" axis="0 1 0" range="-0.01 0.8" armature="0.05" damping="1"/>
      <geom type="box" size="0.006 0.0195 0.029" pos="0.0185 0 -0.022" euler="0 -0.7 0" mass="0.03"/>
      <geom type="box" size="0.02 0.012 0.008" pos="0.036 0 0.005" contype="0" rgba="0.46 0.46 0.46 1" mass="0.01"/>
      <body name="left_finger" pos="0.037 0 -0.044" gravcomp="1">
        <joint name="left_finger" axis="0 -1 0" armature="0.05"/>
        <geom type="box" size="0.009 0.0135 0.025" pos="0.015 0 0.025" mass="0.015"/>
        <geom type="box" size="0.014 0.0135 0.011" pos="0.009 0 0.001" mass="0.015"/>
        <geom class="pad" size="0.0065 0.009 0.015" pos="0.005 0 -0.0235" mass="0.01"/>
        <geom class="pad" size="0.0032 0.011 0.019" pos="-0.0041 0 -0.0256" mass="0.02"/>
      </body>
    </body>
  </body>
</mujocoinclude>

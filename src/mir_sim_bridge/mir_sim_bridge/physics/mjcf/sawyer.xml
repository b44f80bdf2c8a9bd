<!-- A Sawyer, from primitives close to its links; the collision checker pads them. Joint ranges and efforts come from mir_cell.robots.sawyer. -->
<mujoco model="sawyer">
  <include file="common.xml"/>
  <option timestep="0.0025"/>

  <worldbody>
    <geom class="link" type="cylinder" fromto="0 0 0 0 0 0.08" size="0.105" contype="0"/>
    <body name="right_l0" pos="0 0 0.08" childclass="link" gravcomp="1">
      <inertial pos="0.0244 0.0110 0.1436" mass="5.3213" diaginertia="0.05 0.05 0.05"/>
      <joint name="right_j0"/>
      <geom fromto="0 0 0.07 0.02 0 0.23" size="0.075"/>
      <geom fromto="0.081 -0.01 0.237 0.081 0.02 0.237" size="0.068"/>
      <!-- A cylinder holds the head at any pan. -->
      <geom name="head" type="cylinder" fromto="0 0 0.35 0 0 0.54" size="0.135" rgba="0.75 0.75 0.75 1"/>
      <body name="right_l1" pos="0.081 0.05 0.237" euler="-1.5707963 1.5707963 0" gravcomp="1">
        <inertial pos="-0.0031 -0.0268 0.0925" mass="4.505" diaginertia="0.02 0.02 0.02"/>
        <joint name="right_j1"/>
        <geom fromto="0 0 0.05 0 0 0.125" size="0.068" rgba="0.2 0.2 0.2 1"/>
        <geom fromto="0 0 0.1425 0 -0.09 0.1425" size="0.053" rgba="0.2 0.2 0.2 1"/>
        <body name="right_l2" pos="0 -0.14 0.1425" euler="1.5707963 0 0" gravcomp="1">
          <inertial pos="-0.0002 -0.0150 0.1358" mass="1.745" diaginertia="0.02 0.02 0.02"/>
          <joint name="right_j2"/>
          <geom fromto="0 0 0.03 0 0 0.262" size="0.054"/>
          <body name="right_l3" pos="0 -0.042 0.26" euler="-1.5707963 0 0" gravcomp="1">
            <inertial pos="-0.0048 -0.0281 -0.0842" mass="2.5097" diaginertia="0.01 0.01 0.01"/>
            <joint name="right_j3"/>
            <geom fromto="0 0 -0.04 0 0 -0.12" size="0.055" rgba="0.2 0.2 0.2 1"/>
            <geom fromto="0 0 -0.1265 0 -0.08 -0.1265" size="0.047" rgba="0.2 0.2 0.2 1"/>
            <body name="right_l4" pos="0 -0.125 -0.1265" euler="1.5707963 0 0" gravcomp="1">
              <inertial pos="-0.0019 0.0069 0.1341" mass="1.1136" diaginertia="0.01 0.01 0.01"/>
              <joint name="right_j4"/>
              <geom fromto="0 0 0.04 0 0 0.275" size="0.05"/>
              <body name="right_l5" pos="0 0.031 0.275" euler="-1.5707963 0 0" gravcomp="1">
                <inertial pos="0.0061 -0.0237 0.0764" mass="1.5625" diaginertia="0.004 0.004 0.004"/>
                <joint name="right_j5"/>
                <geom fromto="0 0 0.05 0 0 0.104" size="0.05" rgba="0.2 0.2 0.2 1"/>
                <geom fromto="0 0 0.1053 0 -0.04 0.1053" size="0.043" rgba="0.2 0.2 0.2 1"/>
                <body name="right_l6" pos="0 -0.11 0.1053" euler="-1.5707963 -0.17453 3.1416" gravcomp="1">
                  <inertial pos="0 0.0086 -0.0050" mass="0.3292" diaginertia="0.0003 0.0003 0.0003"/>
                  <joint name="right_j6"/>
                  <geom fromto="0 -0.005 0 0 0.028 0" size="0.04"/>
                  <body name="right_hand" pos="0 0 0.0245" euler="0 0 1.5707963">
                    <body name="tool" pos="0 0 0.2012" quat="0 1 0 0">
                      <include file="gripper.xml"/>
                    </body>
                  </body>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>

  <actuator>
    <position class="link" name="right_j0" joint="right_j0"/>
    <position class="link" name="right_j1" joint="right_j1"/>
    <position class="link" name="right_j2" joint="right_j2"/>
    <position class="link" name="right_j3" joint="right_j3"/>
    <position class="link" name="right_j4" joint="right_j4"/>
    <position class="link" name="right_j5" joint="right_j5"/>
    <position class="link" name="right_j6" joint="right_j6"/>
    <position name="fingers" joint="right_knuckle" kp="100" forcerange="-5 5"/>
  </actuator>
</mujoco>

<!-- The gripper alone, on springs that yield and lag about as the arm does. The search rolls this out. -->
<mujoco model="floating">
  <include file="common.xml"/>
  <option timestep="0.005"/>

  <worldbody>
    <body name="tool">
      <joint name="x" type="slide" axis="1 0 0" armature="3"/>
      <joint name="y" type="slide" axis="0 1 0" armature="3"/>
      <joint name="z" type="slide" axis="0 0 1" armature="3"/>
      <joint name="yaw" axis="0 0 1" armature="0.5"/>
      <joint name="pitch" axis="0 1 0" armature="0.5"/>
      <joint name="roll" axis="1 0 0" armature="0.5"/>
      <inertial pos="0 0 0" mass="0.001" diaginertia="1e-6 1e-6 1e-6"/>
      <include file="gripper.xml"/>
    </body>
  </worldbody>

  <actuator>
    <position joint="x" kp="1500" kv="150"/>
    <position joint="y" kp="1500" kv="150"/>
    <position joint="z" kp="1500" kv="150"/>
    <position joint="yaw" kp="200" kv="20"/>
    <position joint="pitch" kp="200" kv="20"/>
    <position joint="roll" kp="200" kv="20"/>
    <position name="fingers" joint="right_knuckle" kp="100" forcerange="-5 5"/>
  </actuator>
</mujoco>

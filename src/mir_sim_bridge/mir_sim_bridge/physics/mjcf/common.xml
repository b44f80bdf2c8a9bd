<!-- What the arm's model and the floating gripper's share. -->
<mujocoinclude>
  <compiler angle="radian" eulerseq="XYZ"/>
  <option integrator="implicitfast" cone="elliptic" impratio="10"/>

  <default>
    <geom contype="0" conaffinity="0" friction="0.5 0.005 0.0001" solref="0.01 1" solimp="0.95 0.99 0.001"/>
    <default class="robot">
      <geom contype="1" group="1" rgba="0.15 0.15 0.15 1"/>
      <default class="pad">
        <geom type="box" condim="4" rgba="0.95 0.95 0.95 1"/>
      </default>
      <default class="link">
        <geom type="capsule" rgba="0.5 0.1 0.1 1"/>
        <joint armature="1" damping="0.1" frictionloss="0.2"/>
        <position kp="500" kv="50"/>
      </default>
    </default>
  </default>

  <!-- Each finger is a parallelogram: the pad turns back as far as the knuckle turns in. -->
  <equality>
    <joint joint1="left_knuckle" joint2="right_knuckle" solref="0.01 1" solimp="0.99 0.999 0.001"/>
    <joint joint1="left_finger" joint2="left_knuckle" solref="0.01 1" solimp="0.99 0.999 0.001"/>
    <joint joint1="right_finger" joint2="right_knuckle" solref="0.01 1" solimp="0.99 0.999 0.001"/>
  </equality>
</mujocoinclude>

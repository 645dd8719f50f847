<mujoco model="pup">
  <!-- A 2.6 kg quadruped with a hip and a knee on each leg. -->
  <compiler angle="radian" />
  <option timestep="0.004" integrator="implicitfast" />

  <default>
    <joint axis="0 1 0" damping="0.7" armature="0.004" />
    <geom contype="1" conaffinity="0" />
    <position kp="30" forcerange="-6 6" />
    <default class="bone">
      <geom type="capsule" fromto="0 0 0 0 0 -0.09" size="0.008" mass="0.06" contype="0" />
    </default>
    <default class="foot">
      <geom type="sphere" pos="0 0 -0.1" size="0.015" mass="0.03" />
    </default>
  </default>

  <worldbody>
    <light pos="0 0 3" />
    <geom type="plane" size="0 0 1" conaffinity="1" />
    <body name="trunk" pos="0 0 0.215">
      <freejoint />
      <geom type="box" size="0.14 0.08 0.025" mass="2" />
      <site name="imu" />
      <body pos="0.12 0.1 0">
        <joint name="front_left_hip" /><geom class="bone" />
        <body pos="0 0 -0.1">
          <joint name="front_left_knee" /><geom class="bone" /><geom class="foot" />
        </body>
      </body>
      <body pos="0.12 -0.1 0">
        <joint name="front_right_hip" /><geom class="bone" />
        <body pos="0 0 -0.1">
          <joint name="front_right_knee" /><geom class="bone" /><geom class="foot" />
        </body>
      </body>
      <body pos="-0.12 0.1 0">
        <joint name="rear_left_hip" /><geom class="bone" />
        <body pos="0 0 -0.1">
          <joint name="rear_left_knee" /><geom class="bone" /><geom class="foot" />
        </body>
      </body>
      <body pos="-0.12 -0.1 0">
        <joint name="rear_right_hip" /><geom class="bone" />
        <body pos="0 0 -0.1">
          <joint name="rear_right_knee" /><geom class="bone" /><geom class="foot" />
        </body>
      </body>
    </body>
  </worldbody>

  <actuator>
    <position name="front_left_hip" joint="front_left_hip" />
    <position name="front_left_knee" joint="front_left_knee" />
    <position name="front_right_hip" joint="front_right_hip" />
    <position name="front_right_knee" joint="front_right_knee" />
    <position name="rear_left_hip" joint="rear_left_hip" />
    <position name="rear_left_knee" joint="rear_left_knee" />
    <position name="rear_right_hip" joint="rear_right_hip" />
    <position name="rear_right_knee" joint="rear_right_knee" />
  </actuator>

  <sensor>
    <velocimeter name="velocity" site="imu" />
    <framexaxis name="heading" objtype="site" objname="imu" />
    <gyro name="gyro" site="imu" />
  </sensor>

  <keyframe>
    <key name="stand" qpos="0 0 0.17  1 0 0 0  0.7 -1.4  0.7 -1.4  0.7 -1.4  0.7 -1.4" />
  </keyframe>
</mujoco>

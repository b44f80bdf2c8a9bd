#!/usr/bin/env bash
# Turns off a USB camera's autofocus and automatic white balance, and prints its /dev/videoN path.
# usb_cam 0.8.1 uses control names that Linux 5.16 dropped, and cannot open a /dev/v4l/by-id link.
set -euo pipefail
device=$(realpath --canonicalize-existing "${1:?Usage: $0 DEVICE}")
controls=$(v4l2-ctl --device "$device" --list-ctrls)

# Focusing changes the focal length, and automatic white balance lets a sleeve shift every colour.
for control in focus_automatic_continuous white_balance_automatic; do
  if [[ $controls == *" $control "* ]]; then  # A fixed-focus camera has no focus control.
    v4l2-ctl --device "$device" --set-ctrl "$control=0" >&2
  fi
done
printf %s "$device"

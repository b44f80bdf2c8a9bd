/**:
  ros__parameters:
    image_width: 640
    image_height: 480
    framerate: 30.0
    pixel_format: yuyv2rgb
    brightness: -1  # Keeps the camera's own value. The default forces 50, whatever the camera's range.
    # On Linux 5.16 and later, usb_cam 0.8.1 cannot apply these two, and prepare_usb_cam.sh does.
    autofocus: false
    auto_white_balance: false
    white_balance: 4000

#!/bin/sh
# systemd runs this when the installer ends, however it ends. A trial that is still there has not passed.
trial=/run/systemd/system/deltarig.service
if [ -e $trial ]; then
    systemctl stop deltarig
    rm $trial
    systemctl daemon-reload
    [ ! -e /opt/deltarig/current ] || systemctl start deltarig
fi
rm -f /etc/deltarig/trial.toml

#!/bin/sh
# Run a command now, and again SECONDS after each end, whether or not it failed. Compose has no timer of its own.
seconds=${1:?usage: every SECONDS COMMAND...}
shift
case $seconds in *[!0-9]*) echo "every: $seconds is not a whole number of seconds" >&2; exit 2 ;; esac

trap 'kill $! 2>/dev/null; wait; exit 0' TERM INT
while :; do
    "$@" &
    wait $! || echo "every: exit status $?; trying again in $seconds s" >&2
    sleep "$seconds" &
    wait $!
done

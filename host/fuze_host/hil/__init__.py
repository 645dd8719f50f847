"""Hardware in the loop: a simulator drives a device, and a copy of its policy checks it."""

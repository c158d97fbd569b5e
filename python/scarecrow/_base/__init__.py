"""What every other package needs: arrays, argument checks, errors, devices and atomic writes."""

T0 = 1_700_002_800.0  # on the hour


class Clock:
    def __init__(self):
        self.now = T0

    def __call__(self):
        return self.now

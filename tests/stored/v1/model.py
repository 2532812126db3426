def simulate(parameters):
    return [parameters["slope"] * step for step in range(4)]

def check_as_humaneval_plus(candidate, line):
    """Compares `candidate` with the problem's own solution on every input, with EvalPlus's tolerances."""
    import copy
    import json
    import math
    import sys

    if hasattr(sys, "set_int_max_str_digits"):
        sys.set_int_max_str_digits(0)
    problem, scope = json.loads(line), {}
    exec(problem["prompt"] + problem["canonical_solution"], scope)
    solution = scope[problem["entry_point"]]

    def close(got, want, tolerance):
        if type(want) in (list, tuple):
            return len(got) == len(want) and all(close(got[i], want[i], tolerance) for i in range(len(want)))
        return abs(got - want) <= tolerance + 1e-7 * abs(want)

    def agrees(got, arguments):
        if problem["entry_point"] == "find_zero":  # any root will do
            return abs(sum(c * math.pow(got, i) for i, c in enumerate(arguments[0]))) <= problem["atol"]
        want = solution(*arguments)
        if got == want:
            return True
        items = want if type(want) in (list, tuple) and want else [want]
        tolerance = problem["atol"] or (1e-6 if all(isinstance(item, float) for item in items) else 0)
        return tolerance and type(got) is type(want) and close(got, want, tolerance)

    for kind in ("base_input", "plus_input"):
        for number, arguments in enumerate(problem[kind]):
            if not agrees(candidate(*copy.deepcopy(arguments)), arguments):
                raise AssertionError(f"wrong on {kind}[{number}]")

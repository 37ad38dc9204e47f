"""Runs pytest for the gate: main.py list|run|debug|serve|probe [--NAME VALUE]... -- PYTEST_ARGS..."""

# multiprocessing imports this file again in the processes that a test spawns.
if __name__ == "__main__":
    from gate_pytest.start import main

    main()

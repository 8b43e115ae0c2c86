"""Ctrl-C, fork, and exit while the pool is alive."""

from tests.support.processes import run_python

LIVE_POOL = """
        import os, signal, threading
        x = np.random.default_rng(0).normal(size=(400, 2000)).astype(np.float32)
        expected = es.softmax(x)
        def is_right():
            return np.array_equal(es.softmax(x, threads=3), expected)
        assert is_right()
"""


def test_ctrl_c_leaves_a_whole_result_or_none_and_a_usable_pool():
    code = """
        signal.signal(signal.SIGINT, signal.default_int_handler)
        out = np.zeros_like(x)
        for attempt in range(20):
            timer = threading.Timer(0.001 + attempt / 5000, os.kill, (os.getpid(), signal.SIGINT))
            try:
                timer.start()
                while True:
                    out[...] = 0
                    es.softmax(x, out=out, threads=3)
            except KeyboardInterrupt:
                assert not out.any() or np.array_equal(out, expected)
        print(is_right())
    """
    assert run_python(LIVE_POOL + code) == "True"


def test_a_child_forked_while_the_pool_is_busy_can_use_threads():
    code = """
        stop, wrong = threading.Event(), []
        def keep_busy():
            while not stop.is_set():
                if not is_right():
                    wrong.append(1)
        busy = threading.Thread(target=keep_busy)
        busy.start()
        statuses = []
        for _ in range(20):
            child = os.fork()
            if not child:
                signal.alarm(60)  # a deadlock ends as a failure
                os._exit(0 if is_right() and len(os.listdir("/proc/self/task")) > 1 else 1)
            statuses.append(os.waitpid(child, 0)[1])
        stop.set()
        busy.join()
        print(set(statuses), wrong)
    """
    assert run_python(LIVE_POOL + code) == "{0} []"


def test_the_pool_is_reused_and_sleeps_when_idle():
    code = """
        import time
        def states():
            others = set(os.listdir("/proc/self/task")) - {str(os.getpid())}
            return {task: open(f"/proc/self/task/{task}/stat").read().rsplit(") ", 1)[1][0] for task in others}
        workers = states().keys()
        assert workers and all(is_right() for _ in range(20)) and states().keys() == workers
        while set(states().values()) != {"S"}:
            time.sleep(0.01)
    """
    run_python(LIVE_POOL + code, OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")


def test_the_interpreter_exits_while_a_daemon_thread_is_in_a_call():
    code = """
        started = threading.Event()
        def forever():
            while is_right():
                started.set()
        threading.Thread(target=forever, daemon=True).start()
        print(started.wait())
    """
    assert run_python(LIVE_POOL + code) == "True"

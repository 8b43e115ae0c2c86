"""Each planted fault is caught and rightly named, and a sound delegate passes."""

import pytest

import edgesoftmax as es
from edgesoftmax.tflite.builder import softmax_model
from edgesoftmax.tflite.checker.judging import Tolerance

from .checks import causes, check, verdicts

# The fault, its name, and some cases that show it. The full tests run every case.
FAULTS = [
    ("no_beta", "beta ignored", ["softmax-float32-*beta=2", "softmax-uint8-*beta=*"]),
    ("axis_1", "wrong axis", ["softmax-int8-*x*x*", "log_softmax-float32-1x3x2-*"]),
    ("flattened", "wrong axis", ["softmax-int16-1x3x2-*", "log_softmax-uint8-1x4x5x21-*"]),
    ("tail_skipped", "dropped tail", ["softmax-int8-2x[379]-*", "log_softmax-float32-2x33-*"]),
    ("tail_not_summed", "dropped tail", ["softmax-uint8-2x[379]-*", "softmax-float32-2x31999-*"]),
    ("tail_not_written", "dropped tail", ["softmax-int8-2x1001-*", "log_softmax-int8-3x10-*"]),
    ("one_row", "wrong after the first row", ["softmax-int8-*x10-*"]),
    ("sum_carried", "wrong after the first row", ["log_softmax-float32-[138]x10-*"]),
    ("output_wraps", "wrap-around", ["softmax-uint8-*winner*", "log_softmax-int8-1x4-*"]),
    ("difference_wraps", "wrap-around", ["softmax-int8-5x16-*", "log_softmax-uint8-*uniform*=0.37*"]),
    ("no_maximum", "no maximum subtracted", ["softmax-float32-1x4-*", "log_softmax-uint8-1x4-*", "*-int16-1x4-low*"]),
    ("sum_wraps", "overflow on long rows", ["softmax-int8-*flat*", "log_softmax-float32-1x32000-flat"]),
    ("sum_stalls", "overflow on long rows", ["softmax-float32-*flat*"]),
    ("flushes", "subnormals flushed to zero", ["softmax-float16-1x32000-flat", "softmax-float16-2x33-*"]),
    ("flushes_terms", "subnormals flushed to zero", ["softmax-float16-2x32000-*"]),
    ("imprecise", "imprecise", ["softmax-int8-1x4-*", "softmax-float32-2x9-*"]),
    ("idle", "output not written", ["softmax-int8-2x[19]-*", "softmax-float32-2x16-*"]),
    ("once", "wrong after the first run", ["softmax-int8-2x9-*"]),
    ("stale_input", "stale input", ["softmax-int8-2x9-*", "log_softmax-float32-3x10-*"]),
    ("scrambled", "unexplained", ["softmax-int8-2x[19]-*", "log_softmax-float32-3x10-*"]),
]
FAULT_IDS = [fault for fault, _, _ in FAULTS]
AROUND_THE_UNLUCKY_LENGTH = ["softmax-int8-2x1[67]-*", "softmax-int8-2x31-*"]
EVERY_TYPE = ["*-1x4-winner*", "*-2x1x3x2x7-*"]


@pytest.mark.parametrize(("fault", "cause", "only"), FAULTS, ids=FAULT_IDS)
def test_fault_is_named(faulty_delegate, fault, cause, only):
    assert causes(check(faulty_delegate, only, fault=fault)) == [cause]


@pytest.mark.full
@pytest.mark.parametrize(("fault", "cause", "only"), FAULTS, ids=FAULT_IDS)
def test_fault_is_named_over_every_case(faulty_delegate, fault, cause, only):
    assert causes(check(faulty_delegate, fault=fault)) == [cause]


def test_flushing_more_than_subnormals_is_not_called_that(faulty_delegate):
    assert causes(check(faulty_delegate, ["softmax-float16-1x1000-*"], fault="flushes+too_much")) == ["unexplained"]


def test_several_faults_are_told_apart(faulty_delegate):
    only = ["softmax-float32-3x16-*", "softmax-float32-2x33-*"]
    report = check(faulty_delegate, only, fault="no_beta+no_maximum+tail_skipped")
    assert sorted(causes(report)) == ["beta ignored", "dropped tail", "no maximum subtracted"]


@pytest.mark.parametrize(
    ("fault", "cause", "message"),
    [
        ("segfault", "crash", "while running: Segmentation fault"),
        ("abort", "crash", "while running: Abort"),
        ("exit", "crash", "exited with status 0"),
        ("hang", "hang", "while running: no answer in 2 s"),
        ("error", "error", "the accelerator is busy"),
    ],
)
def test_a_breakdown_is_a_finding_and_the_rest_go_on(faulty_delegate, fault, cause, message):
    report = check(faulty_delegate, AROUND_THE_UNLUCKY_LENGTH, timeout=2 if fault == "hang" else 30, fault=fault)
    assert (causes(report), verdicts(report)) == ([cause], ["passed", "failed", "passed"])
    assert message in report.results[1].delegate.failure


@pytest.mark.parametrize(
    ("fault", "cause", "stage", "not_run"),
    [
        ("dies_loading", "crash", "loading", 2),
        ("cannot_prepare", "error", "preparing", 0),
        ("misshapen", "error", "running", 0),
        ("dies_closing", "crash", "closing", 0),
    ],
)
def test_the_stage_of_a_breakdown_is_known(faulty_delegate, fault, cause, stage, not_run):
    report = check(faulty_delegate, ["softmax-int8-2x[123]-*"], fault=fault)
    assert (causes(report), report.not_run) == ([cause], not_run)
    assert report.results[0].delegate.failure.startswith(f"while {stage}")


def test_a_delegate_that_keeps_hanging_ends_the_check(faulty_delegate):
    report = check(faulty_delegate, ["softmax-int8-2x?-*"], timeout=1, fault="wedged")
    assert (causes(report), len(report.results), report.not_run) == (["hang"], 5, 3)


def test_a_crash_keeps_what_was_printed_or_reported_before_it(faulty_delegate, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    assert check(faulty_delegate, ["softmax-int8-2x17-*"], fault="segfault").results[0].log == "last words"
    (result,) = check(faulty_delegate, ["softmax-int8-2x17-*"], fault="dies_closing", colour="red").results
    assert result.delegate.failure.endswith("the only option is fault")


def test_a_delegate_that_takes_nothing_fails(faulty_delegate):
    # XNNPACK would take the float cases, and must not be mistaken for the delegate.
    report = check(faulty_delegate, ["*-2x33-*"], fault="takes_nothing")
    assert (causes(report), set(verdicts(report))) == (["takes nothing"], {"declined"})


def test_declining_some_cases_is_no_fault(faulty_delegate):
    report = check(faulty_delegate, ["softmax-float32-2x8-*", "softmax-int8-2x[89]-*"], fault="picky")
    assert report.passed
    assert verdicts(report) == ["declined", "passed", "declined"]


def test_a_node_that_tflite_itself_refuses_is_not_held_against_the_delegate(faulty_delegate, tmp_path):
    info = es.TensorInfo((1, 9), "int8", 0.1, 0)  # TFLite insists on another quantization for the output
    (tmp_path / "odd.tflite").write_bytes(softmax_model(info, info))
    report = check(faulty_delegate, ["odd-*-flat*", "softmax-int8-2x8-*"], [tmp_path / "odd.tflite"], fault="picky")
    assert verdicts(report) == ["passed", "declined"]
    assert "TFLite itself refuses" in report.results[1].delegate.failure


def test_what_a_delegate_prints_does_not_disturb_the_check(faulty_delegate):
    report = check(faulty_delegate, AROUND_THE_UNLUCKY_LENGTH, fault="chatty")
    assert verdicts(report) == ["passed"] * 3


def test_a_delegate_is_right_where_the_reference_kernel_breaks(faulty_delegate):
    (result,) = check(faulty_delegate, ["softmax-int8-1x1024-flat*"]).results
    assert result.verdict.value == "passed"
    assert result.reference.failure or result.reference.error > 1  # LiteRT aborts; tflite-runtime returns garbage
    assert result.default.error <= 1
    assert min(result.default.seconds, result.delegate.seconds) > 0


def test_the_example_is_cut_down(faulty_delegate):
    (finding,) = check(faulty_delegate, ["softmax-int8-64x128-*"], fault="one_row").findings
    assert finding.example.case.shape == finding.example.input.shape == finding.example.output.shape == (2, 2)


def test_the_tolerance_can_be_widened_and_narrowed(faulty_delegate):
    only = ["softmax-int8-1x4-winner*", "softmax-float32-1x4-winner"]
    assert check(faulty_delegate, only, tolerance=Tolerance(steps=4, float32=0.02), fault="imprecise").passed
    only = ["softmax-int8-3x10-*", "softmax-float32-3x10-*"]
    report = check(faulty_delegate, only, tolerance=Tolerance(steps=0.1, float32=1e-12, strict=True))
    assert verdicts(report) == ["failed", "failed"]


@pytest.mark.parametrize("strict", [False, True])
def test_being_near_tflite_is_no_excuse_where_tflite_is_right(faulty_delegate, strict):
    report = check(faulty_delegate, ["softmax-int8-3x10-*"], tolerance=Tolerance(strict=strict), fault="step_high")
    assert causes(report) == ["imprecise"]


def test_tflites_own_error_passes_unless_strict():
    only = ["softmax-int16-2x1001-*"]
    report = check(es.delegate_path(), only, mode="tflite")
    assert (report.passed, verdicts(report)) == (True, ["matches TFLite"])
    assert report.results[0].delegate.error == report.results[0].reference.error > 1
    assert causes(check(es.delegate_path(), only, tolerance=Tolerance(strict=True), mode="tflite")) == [
        "TFLite's own error"
    ]


@pytest.mark.parametrize("only", [EVERY_TYPE, pytest.param([], marks=pytest.mark.full)], ids=["some", "all"])
class TestSoundDelegates:
    def test_ours(self, only):
        report = check(es.delegate_path(), only, tolerance=Tolerance(strict=True))
        assert set(verdicts(report)) == {"passed"}

    def test_ours_in_tflite_mode(self, only):
        report = check(es.delegate_path(), only, mode="tflite")
        assert set(verdicts(report)) <= {"passed", "matches TFLite"}

    def test_the_test_delegate_without_faults(self, faulty_delegate, only):
        report = check(faulty_delegate, only, tolerance=Tolerance(strict=True))
        assert verdicts(report) == ["declined" if r.case.types == "float16" else "passed" for r in report.results]

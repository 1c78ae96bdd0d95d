"""The GPUs and features that one wheel has and another lacks."""

from ..._verify.results import WheelReport


def _gpus(report: WheelReport) -> list[str]:
    return [*report.gpus, *report.amd_gpus]


def gpus_only_in(having: WheelReport, lacking: WheelReport) -> list[str]:
    """The GPUs of either vendor that one wheel serves and the other does not."""
    return [gpu for gpu in _gpus(having) if gpu not in _gpus(lacking)]


def features_only_in(having: WheelReport, lacking: WheelReport) -> dict[str, list[str]]:
    """The features that one wheel has and the other lacks, on GPUs that both serve."""
    found = {}
    for feature, gpus in having.features.items():
        if feature not in lacking.features:
            continue  # It is not known whether the other wheel has it.
        served_by_both = [gpu for gpu in gpus if gpu in _gpus(lacking)]
        without_feature = [gpu for gpu in served_by_both if gpu not in lacking.features[feature]]
        if without_feature:
            found[feature] = without_feature
    return found

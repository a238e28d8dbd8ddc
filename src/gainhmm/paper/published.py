"""The results published by Zhao and Kleijn (2006)."""

SNR_DB = 10.0  # of the input, in both experiments
COLUMNS = ("Noisy", "Sys.", "Ref. A", "Ref. B", "Ref. C")

_TABLE_1 = {
    ("SNR", "white"): (10.00, 15.17, 14.94, 14.26, 15.00),
    ("SNR", "traffic"): (10.10, 14.59, 12.87, 13.31, 13.04),
    ("SNR", "babble"): (10.23, 13.54, 12.61, 12.52, 11.92),
    ("SNR", "white-2"): (10.03, 14.99, 11.65, 11.43, 13.31),
    ("SSNR", "white"): (0.55, 8.07, 7.47, 5.27, 7.87),
    ("SSNR", "traffic"): (1.67, 8.17, 6.00, 6.21, 6.26),
    ("SSNR", "babble"): (1.27, 6.61, 5.18, 4.43, 5.33),
    ("SSNR", "white-2"): (2.19, 8.42, 4.84, 4.36, 6.53),
    ("PESQ", "white"): (2.13, 2.82, 2.73, 2.56, 2.79),
    ("PESQ", "traffic"): (2.48, 2.96, 2.77, 2.77, 2.69),
    ("PESQ", "babble"): (2.49, 2.74, 2.63, 2.65, 2.43),
    ("PESQ", "white-2"): (2.22, 2.72, 2.43, 2.40, 2.44),
}
TABLE_1 = {row: dict(zip(COLUMNS, values, strict=True)) for row, values in _TABLE_1.items()}

# The mean rating, and half the width of its 95% interval.
TABLE_2 = {"white": (0.95, 0.10), "traffic": (1.22, 0.13), "babble": (0.39, 0.14), "white-2": (1.43, 0.13)}

"""Invented secrets. They are put together at run time so that no scanner takes the tests for a leak."""

import random
import string

B62 = string.ascii_letters + string.digits


def noise(length, alphabet=B62, seed=0):
    return "".join(random.Random(f"{length}-{seed}").choices(alphabet, k=length))


PASSWORD = "Wren" + "7!" + "kiln"
HEX = noise(32, "0123456789abcdef")
GITHUB = "gh" + "p_" + noise(36)
FENCE = "-" * 5


def pem(label, lines=3, newline="\n"):
    body = newline.join(noise(64, B62 + "+/", seed) for seed in range(lines))
    return f"{FENCE}BEGIN {label}{FENCE}{newline}{body}{newline}{FENCE}END {label}{FENCE}"


VENDOR_KEYS = [
    ("anthropic-key", "sk" + "-ant-api03-" + noise(80)),
    ("api-key", "sk" + "-" + noise(48)),
    ("api-key", "sk" + "-proj-" + noise(30) + "_" + noise(30)),
    ("stripe-key", "sk" + "_live_" + noise(24)),
    ("aws-key", "AK" + "IA" + noise(16, string.ascii_uppercase + "234567")),
    ("azure-key", "abc8" + "Q~" + noise(34)),
    ("google-key", "AI" + "za" + noise(35)),
    ("google-key", "ya" + "29." + noise(60)),
    ("github-token", GITHUB),
    ("github-token", "github" + "_pat_" + noise(22) + "_" + noise(59)),
    ("gitlab-token", "gl" + "pat-" + noise(20)),
    ("npm-token", "np" + "m_" + noise(36)),
    ("pypi-token", "pypi" + "-AgE" + noise(60)),
    ("huggingface-token", "h" + "f_" + noise(34, string.ascii_letters)),
    ("slack-token", "xo" + "xb-1234567890-" + noise(24)),
    ("discord-token", "MT" + noise(24) + "." + noise(6) + "." + noise(38)),
    ("telegram-token", "1234567890" + ":AA" + noise(33)),
    ("sendgrid-key", "S" + "G." + noise(22) + "." + noise(43)),
    ("age-key", "AGE-SECRET" + "-KEY-1" + noise(58, string.ascii_uppercase + "2345")),
    ("service-token", "dop" + "_v1_" + HEX + HEX),
    ("jwt", "ey" + "J" + noise(17) + ".ey" + "J" + noise(30) + "." + noise(43)),
    ("private-key", pem("RSA PRIVATE" + " KEY")),
    ("private-key", pem("OPENSSH PRIVATE" + " KEY", newline="\r\n")),
    ("private-key", pem("PRIVATE" + " KEY", newline="\\n")),
    ("token", noise(44)),
]

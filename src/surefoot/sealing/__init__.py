"""Encrypting content so that whoever seals it need not be able to open it. The keys come from the environment.

Importing this loads no cryptography.
"""

from surefoot.sealing.calls import aseal, aunseal, new_key_pair, open, seal, sealer, unseal, why_closed
from surefoot.sealing.envelope import SEALED_PREFIX, Sealer, is_sealed

__all__ = [
    "SEALED_PREFIX",
    "Sealer",
    "aseal",
    "aunseal",
    "is_sealed",
    "new_key_pair",
    "open",
    "seal",
    "sealer",
    "unseal",
    "why_closed",
]

"""Telling a dead microphone from a quiet one."""

import torch
from torch import Tensor
from torch.nn.functional import pad

BLOCK = 512
QUIET_DB = 20


def microphone_order(microphones: Tensor, reference: int) -> Tensor:
    """`(batch, channel)` indices: round from the reference, with dead microphones last.

    A dead one is much quieter than the loudest, and its level doesn't rise and fall with that
    one's. Zero padding changes nothing.
    """
    channels, samples = microphones.shape[1:]
    blocks = pad(microphones.detach(), (0, -samples % BLOCK)).unflatten(-1, (-1, BLOCK))
    envelopes = (blocks - blocks.mean(-1, keepdim=True)).norm(dim=-1)
    levels = envelopes.norm(dim=-1)
    most, loudest = levels.max(1, keepdim=True)
    sounding = envelopes.amax(1, keepdim=True) > 0
    mean = envelopes.sum(-1, keepdim=True) / sounding.sum(-1, keepdim=True).clamp_min(1)
    swings = (envelopes - mean) * sounding
    swings = swings / swings.norm(dim=-1, keepdim=True).clamp_min(1e-18)
    agreement = (swings * swings.take_along_dim(loudest[..., None], 1)).sum(-1)
    is_dead = (levels < most * 10 ** (-QUIET_DB / 20)) & (agreement < 0.5)
    turn = (torch.arange(channels, device=microphones.device) - reference) % channels
    return (turn + channels * is_dead).argsort(1)

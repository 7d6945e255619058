"""Files written through FFmpeg, as other programs write them."""

from fractions import Fraction

import av
import numpy as np


def encode(path, wave, rate, codec, layout="mono", form=None, times=None, film=False, **options):
    """`wave` is `(channel, time)` or `(time,)`. `times` changes each packet's timestamp."""
    wave, tags = np.atleast_2d(wave).astype("f"), options.pop("tags", {})
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w", form, options) as container:
        container.metadata.update(tags)
        if film:
            video = container.add_stream("mpeg4", 1, width=32, height=32)
        stream = container.add_stream(codec, rate, layout=layout)
        stream.codec_context.options = {"strict": "experimental"}
        if not stream.codec_context.codec.lossless and not codec.startswith(("g72", "adpcm_g")):
            stream.bit_rate = {"dca": 768000, "libopencore_amrnb": 12200}.get(codec, 64000)
            stream.bit_rate *= len(wave) if len(wave) > 2 else 1
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(wave), "fltp", layout)
        frame.rate, frame.pts, frame.time_base = rate, 0, Fraction(1, rate)
        cutter = av.AudioResampler(frame_size=960)
        pieces = [*cutter.resample(frame), *cutter.resample(None)]
        packets = [packet for piece in [*pieces, None] for packet in stream.encode(piece)]
        for second in range(wave.shape[1] // rate) if film else ():
            picture = av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), "u1"), "rgb24")
            picture.pts = second
            container.mux(video.encode(picture))
        for packet in packets:
            if times:
                packet.pts = packet.dts = times(packet.pts)
            container.mux(packet)
    return path

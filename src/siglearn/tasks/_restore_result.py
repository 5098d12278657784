"""What a run of `restore` did, in numbers and in words."""

from dataclasses import dataclass

from siglearn.io._write_image import describe
from siglearn.tasks._restore_methods import METHODS


@dataclass(frozen=True, kw_only=True)
class RestoreResult:
    """The result of `restore`. ``siglearn restore --json`` prints these fields.

    Attributes
    ----------
    image, output, report : str
        The files; ``report`` is None if there is none.
    width, height, bits : int
        Of the output, which is upright.
    channels : {"L", "LA", "RGB", "RGBA", "CMYK"}
        L is grey, and A is alpha.
    method : str
    noise : float
        The noise's deviation in one channel, in the file's levels: of 255, or of 65,535.
    noise_source : {"estimated", "given", "default"}
        ``"default"`` means that too few pixels were known to tell, and it was taken as zero.
    denoised : bool
        Whether noise was removed.
    blur, mask : str or None
        As they were given.
    n_missing : int
        The pixels that were filled.
    change : float
        The root mean square of the output less the input, in levels, over the other pixels.
    notes : list of str
        What the user should know, a sentence or two each.
    """

    image: str
    output: str
    report: str | None
    width: int
    height: int
    bits: int
    channels: str
    method: str
    noise: float
    noise_source: str
    denoised: bool
    blur: str | None
    mask: str | None
    n_missing: int
    change: float
    notes: list[str]

    def summary(self) -> dict[str, str]:
        """The result as labelled lines for a person to read."""
        kind, peak = describe(self.channels, self.bits), 2**self.bits - 1
        noise = f"deviation {_levels(self.noise)} of {peak:,} levels ({self.noise_source})"
        lines = {
            "Image": f"{self.image} ({self.width:,} × {self.height:,}, {kind})",
            "Method": f"{self.method}: {METHODS[self.method].description}",
            "Noise": noise + ("" if self.denoised or not self.noise else ", left in"),
        }
        if self.blur is not None:
            lines["Blur"] = self.blur
        if self.mask is not None:
            share = self.n_missing / (self.width * self.height)
            lines["Mask"] = f"{self.mask}: {self.n_missing:,} pixels filled ({share:.1%})"
        where = ", outside the mask" if self.n_missing else ""
        change = f"{_levels(self.change)} levels, root mean square{where}"
        return lines | {"Change": change, "Output": self.output}


def _levels(value: float) -> str:
    return f"{value:.3g}" if value < 100 else f"{value:,.0f}"

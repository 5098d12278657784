from ._threshold import threshold as threshold

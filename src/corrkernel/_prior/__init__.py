"""What a model is: transforms, the mean, the spectrum and the terms of the kernel."""

"""VGOpt: a posterior from a few hundred likelihood evaluations, on their Voronoi cells."""

from calibkit.vgopt.posterior import VoronoiPosterior, vgopt_posterior

__all__ = ["VoronoiPosterior", "vgopt_posterior"]

"""How the two passes are weighed against the input. These were chosen on the validation parts."""

from dataclasses import dataclass


@dataclass
class RefinerConfig:
    side: int = 192
    margin: float = 0.2
    radius: int = 2
    radius_rough: int = 1
    rho: float = 0.7
    edge: float = 1
    least_edges: float = 0.1
    floor: float = 0
    kappa: float = 0
    grow: int = 2
    tau: float = 0
    reach: float = 2
    least: float = 0.5
    search: float = 1.3
    lead: float = 2.6
    lead_until: float = 3
    lead_several: float = 1.5
    full_from: float = 1.5
    weight_several: float = 0.45
    full_several: float = 3
    kept: float = 0.1
    gross: float = 0.006
    several_objects: bool = True
    keep: bool = True
    far: float = 0
    closer: float = 0.5
    flip: bool = False
    prompt_rough: float = 1
    mark: float = 2
    runs: int = 2
    later: int = 1


CONFIG = RefinerConfig()

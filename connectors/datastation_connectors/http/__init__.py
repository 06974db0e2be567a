"""Web APIs as destinations. `transport`, `tokens` and `urls` also serve other connectors that speak HTTP."""

from datastation_connectors.http.destination import Http

__all__ = ["Http"]

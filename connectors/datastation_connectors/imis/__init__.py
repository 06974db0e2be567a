"""IQA queries on an iMIS site, read through its REST API."""

from datastation_connectors.imis.source import Imis

__all__ = ["Imis"]

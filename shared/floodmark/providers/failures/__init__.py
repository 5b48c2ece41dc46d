"""The one classifier of providers' errors."""

from floodmark.providers.failures.diagnosis import Finding, Kind, diagnose

__all__ = ["Finding", "Kind", "diagnose"]

"""The workbench: pages that are drawn from the operations, and that write through the API."""

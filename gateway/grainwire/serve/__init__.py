"""The ways in for people and programs: HTTP and the page, MCP, Home Assistant."""

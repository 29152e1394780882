"""The bundled workload: an OpenAI Agents SDK agent that answers one question with the sidecar's tools."""

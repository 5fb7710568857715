"""Pictures of circuits, as text and as SVG."""

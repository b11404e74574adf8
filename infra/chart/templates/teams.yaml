{{- if .Values.teams.enabled }}
{{- include "sluice.deployment" (dict "context" . "name" "teams" "command" "teams" "env" dict) }}
{{- end }}

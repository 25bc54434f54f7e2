package modelapi

import (
	"encoding/json"
	"net/http"
)

// WriteError answers with an error in the provider's own shape, so that its SDKs
// show the message, and retry only a 429 or a 5xx.
func (a API) WriteError(w http.ResponseWriter, status int, code, message string) {
	type fields = map[string]any
	anthropic, google, aws := errorNames(status)
	var body fields
	switch a {
	case Anthropic:
		body = fields{"type": "error", "error": fields{"type": anthropic, "message": message, "details": fields{"error_code": code}}}
	case Gemini:
		info := fields{"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": code}
		body = fields{"error": fields{"code": status, "status": google, "message": message, "details": []fields{info}}}
	case Bedrock:
		w.Header().Set("X-Amzn-Errortype", aws)
		body = fields{"code": code, "message": message}
	default: // OpenAI's types are an open set, and the common ones are Anthropic's too.
		body = fields{"error": fields{"type": anthropic, "code": code, "message": message, "param": nil}}
	}
	w.Header().Set("Content-Type", "application/json")
	if status != http.StatusTooManyRequests && status < 500 {
		w.Header().Set("X-Should-Retry", "false")
	}
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // fails only if the job has hung up
}

func errorNames(status int) (anthropic, google, aws string) {
	switch {
	case status == http.StatusUnauthorized:
		return "authentication_error", "UNAUTHENTICATED", "AccessDeniedException"
	case status == http.StatusPaymentRequired:
		return "billing_error", "FAILED_PRECONDITION", "ServiceQuotaExceededException"
	case status == http.StatusForbidden:
		return "permission_error", "PERMISSION_DENIED", "AccessDeniedException"
	case status == http.StatusNotFound:
		return "not_found_error", "NOT_FOUND", "ResourceNotFoundException"
	case status == http.StatusTooManyRequests:
		return "rate_limit_error", "RESOURCE_EXHAUSTED", "ThrottlingException"
	case status >= 500:
		return "api_error", "UNAVAILABLE", "ServiceUnavailableException"
	}
	return "invalid_request_error", "INVALID_ARGUMENT", "ValidationException"
}

box-mfa-disabled:
  matching: {event_type: DISABLE_MULTI_FACTOR_AUTH}
  non_matching: {event_type: ENABLE_TWO_FACTOR_AUTH}
box-retention-removed:
  matching: {event_type: LEGAL_HOLD_POLICY_DELETE}
  non_matching: {event_type: LEGAL_HOLD_POLICY_CREATE}
box-administrator-changed:
  matching: {event_type: CHANGE_ADMIN_ROLE}
  non_matching: {event_type: EDIT_USER}
box-account-entered:
  matching: {event_type: ADMIN_LOGIN}
  non_matching: {event_type: LOGIN}
box-application-authorised:
  matching: {event_type: APPLICATION_PUBLIC_KEY_ADDED}
  non_matching: {event_type: APPLICATION_PUBLIC_KEY_DELETED}
box-watermarks-removed:
  matching: {event_type: WATERMARK_LABEL_DELETE}
  non_matching: {event_type: WATERMARK_LABEL_CREATE}
  count: 10
box-accounts-deleted:
  matching: {event_type: DELETE_USER}
  non_matching: {event_type: EDIT_USER}
  count: 10
box-accounts-created:
  matching: {event_type: NEW_USER}
  non_matching: {event_type: EDIT_USER}
  count: 10
box-anomalous-download:
  matching:
    event_type: SHIELD_ALERT
    created_by: {id: '2', login: ''}
    additional_details:
      shield_alert:
        rule_category: Anomalous Download
        user: {id: 7, email: '{user}'}
  non_matching:
    event_type: SHIELD_ALERT
    created_by: {id: '2', login: ''}
    additional_details:
      shield_alert:
        rule_category: Suspicious Locations
        user: {id: 7, email: '{user}'}
box-policy-violated:
  matching: {event_type: CONTENT_WORKFLOW_SHARING_POLICY_VIOLATION}
  non_matching: {event_type: CONTENT_WORKFLOW_POLICY_ADD}
box-transfers-blocked:
  matching: {event_type: SHIELD_DOWNLOAD_BLOCKED}
  non_matching: {event_type: SHIELD_JUSTIFICATION_APPROVAL}
  count: 10
box-labels-removed:
  matching:
    event_type: METADATA_INSTANCE_DELETE
    additional_details:
      metadata: {type: securityClassification-6VMVochwUWo}
  non_matching:
    event_type: METADATA_INSTANCE_DELETE
    additional_details:
      metadata: {type: contract}
  count: 10

workspace-mail-forwarded:
  matching:
    eventName: email_forwarding_out_of_domain
    email_forwarding_destination_address: drop@freemail.example
  non_matching:
    eventName: email_forwarding_out_of_domain
    email_forwarding_destination_address: bob@corp.example
workspace-mail-monitored:
  matching: {eventName: CREATE_EMAIL_MONITOR}
  non_matching: {eventName: DELETE_EMAIL_MONITOR}
workspace-mail-routing-changed:
  matching:
    eventName: CREATE_GMAIL_SETTING
    SETTING_NAME: UNIFIED_MAIL_ROUTING
  non_matching:
    eventName: CREATE_GMAIL_SETTING
    SETTING_NAME: COMPLIANCE_FOOTER
workspace-mfa-disabled:
  matching: {eventName: ENFORCE_STRONG_AUTHENTICATION, NEW_VALUE: 'false'}
  non_matching: {eventName: ENFORCE_STRONG_AUTHENTICATION, NEW_VALUE: 'true'}
workspace-control-removed:
  matching: {eventName: DELETE_RULE}
  non_matching: {eventName: CREATE_RULE}
workspace-super-administrator-granted:
  matching: {eventName: ASSIGN_ROLE, ROLE_NAME: _SEED_ADMIN_ROLE}
  non_matching: {eventName: ASSIGN_ROLE, ROLE_NAME: _HELP_DESK_ADMIN_ROLE}
workspace-administrator-granted:
  matching: {eventName: ASSIGN_ROLE}
  non_matching: {eventName: UNASSIGN_ROLE}
workspace-domain-wide-delegation:
  matching: {eventName: AUTHORIZE_API_CLIENT_ACCESS}
  non_matching: {eventName: REMOVE_API_CLIENT_ACCESS}
workspace-data-access-consented:
  matching: {eventName: authorize, scope: 'https://mail.google.com/'}
  non_matching:
    eventName: authorize
    scope: https://www.googleapis.com/auth/drive.file
workspace-identity-provider-changed:
  matching: {eventName: CHANGE_SSO_SETTINGS}
  non_matching: {eventName: REMOVE_TRUSTED_DOMAINS}
workspace-data-exported:
  matching: {eventName: create_export_begin}
  non_matching: {eventName: search}
workspace-document-published:
  matching:
    eventName: change_document_visibility
    visibility: public_on_the_web
  non_matching:
    eventName: change_document_visibility
    visibility: shared_internally
workspace-labels-removed:
  matching: {eventName: label_removed, doc_id: 'd{index}'}
  non_matching: {eventName: label_added, doc_id: 'd{index}'}
  count: 10
workspace-bulk-printing:
  matching: {eventName: print, doc_id: 'd{index}'}
  non_matching: {eventName: view, doc_id: 'd{index}'}
  count: 40
workspace-accounts-deleted:
  matching: {eventName: DELETE_USER, USER_EMAIL: 'u{index}@corp.example'}
  non_matching: {eventName: RENAME_USER, USER_EMAIL: 'u{index}@corp.example'}
  count: 10
workspace-accounts-created:
  matching: {eventName: CREATE_USER, USER_EMAIL: 'u{index}@corp.example'}
  non_matching: {eventName: RENAME_USER, USER_EMAIL: 'u{index}@corp.example'}
  count: 10
